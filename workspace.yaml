load_from:
  - python_module:
      module_name: notescore_pipeline.definitions
      location_name: notescore
