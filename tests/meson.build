cmocka = dependency('cmocka', required: false, disabler: true)

foreach area : ['protocol', 'confine', 'backends', 'layers', 'loop', 'policy', 'config']
  subdir('unit' / area)
endforeach

subdir('fuzz')
