"""What ``sstudy reproduce`` does with the experiments: run, compare and write them."""
