"""One module per experiment; `sstudy_studies.reproduction.catalogue` finds them."""
