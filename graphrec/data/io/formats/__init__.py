"""The file formats that graphrec reads. `opening` has the table of them."""
