choice_lib = static_library(
  'choice',
  files('choice.c', 'experiments.c', 'pairs.c', 'probe.c', 'programs.c', 'trial.c'),
  dependencies: [confine_spec_dep],
)
choice_dep = declare_dependency(link_with: choice_lib, dependencies: [confine_spec_dep])
