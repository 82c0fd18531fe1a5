"""How each model that is not a plain download is made."""
