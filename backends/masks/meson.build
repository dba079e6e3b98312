masks_deps = [git_dep, threads]
masks_lib = static_library(
  'masks',
  files(
    'backup_names.c',
    'dependencies.c',
    'lifting.c',
    'mask_index.c',
    'mask_layer.c',
    'mask_rules.c',
    'placeholder.c',
    'preset_masks.c',
    'protection.c',
    'redact.c',
    'redact_lines.c',
    'redact_xml.c',
    'secret_content.c',
    'source_tree.c',
    'survey.c',
  ),
  dependencies: masks_deps,
  implicit_include_directories: false,
)
masks_dep = declare_dependency(link_with: masks_lib, dependencies: masks_deps)
