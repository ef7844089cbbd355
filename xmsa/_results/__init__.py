"""What all results share: moving, printing, new rows and saving."""
