"""A folder for each chapter; `sstudy_studies.reproduction.catalogue` finds their experiments."""
