"""What it takes to run the stages on each of Beam's runners."""
