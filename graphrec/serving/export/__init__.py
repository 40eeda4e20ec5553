"""A trained model in forms that other systems read."""
