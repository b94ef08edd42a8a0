"""The thesis' chapter 5, the GCIT poster, and our own calibration of independence tests."""
