"""What a whole column is: its type, its notation, its levels or its classes."""
