load_from:
  - python_module:
      module_name: coexist_platform.definitions
      location_name: register
