"""What the cells of a table or a line mean, in our columns or a vendor's."""
