project(
  'sandboxd',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
root_include = include_directories('.')

# The daemon finds its helpers beside itself (a build directory) or at this path relative to itself (any prefix).
helper_dir = get_option('libexecdir') / 'sandboxd'
helper_dir_from_bin = run_command(
  'realpath',
  '--canonicalize-missing',
  '--no-symlinks',
  '--relative-to=' + get_option('prefix') / get_option('bindir'),
  get_option('prefix') / helper_dir,
  check: true,
).stdout().strip()

add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DSANDBOXD_VERSION="@0@"'.format(meson.project_version()),
  '-DSANDBOXD_HELPER_DIR="@0@"'.format(helper_dir_from_bin),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wno-missing-field-initializers',
    '-fstack-clash-protection',
    '-fstack-protector-strong',
  ),
  language: 'c',
)
add_project_link_arguments(cc.get_supported_link_arguments('-Wl,-z,relro', '-Wl,-z,now'), language: 'c')
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('test_hooks')
  add_project_arguments('-DSANDBOXD_TEST_HOOKS', language: 'c')
endif

threads = dependency('threads')
inih = dependency('inih')
json_c = dependency('json-c', version: '>=0.16')
libgit2 = dependency('libgit2', version: '>=1.5')
libmd = dependency('libmd')
libseccomp = dependency('libseccomp', version: '>=2.5')
libsystemd = dependency('libsystemd')
libuv = dependency('libuv', version: '>=1.44')
libxxhash = dependency('libxxhash', version: '>=0.8')
sqlite = dependency('sqlite3', version: '>=3.37')
zlib = dependency('zlib', version: '>=1.2.11')

subdir('protocol/base')
subdir('backends/sys')
subdir('protocol')
subdir('schema')
subdir('backends')
subdir('daemon')
subdir('client')

# Declared here so that all five land in the top of the build directory. Each directory's NAME_program is a dependency
# that carries the program's sources and libraries.
programs = {}
foreach name, program : {
  'sandboxd': [sandboxd_program, get_option('bindir')],
  'sbxctl': [sbxctl_program, get_option('bindir')],
  'sandboxd-server': [server_program, helper_dir],
  'sandboxd-launcher': [launcher_program, helper_dir],
  'sandboxd-worker': [worker_program, helper_dir],
}
  programs += {name: executable(name, dependencies: program[0], install: true, install_dir: program[1])}
endforeach

subdir('systemd')
subdir('docs')
subdir('tests')
