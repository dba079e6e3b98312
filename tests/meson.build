cmocka = dependency('cmocka', required: false, disabler: true)
fs = import('fs')

foreach area : ['protocol', 'confine', 'backends', 'layers', 'loop', 'policy', 'cli', 'agent', 'config']
  if fs.is_file('unit' / area / 'meson.build')
    subdir('unit' / area)
  endif
endforeach

subdir('fuzz')
