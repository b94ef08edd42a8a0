"""One module per experiment; `sstudy_studies.catalogue` finds them."""
