"""Commands that use a study's code for something other than a plain run."""
