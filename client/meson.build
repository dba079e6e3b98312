subdir('lib')
subdir('sbxctl')
