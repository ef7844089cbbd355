"""What the array API standard lacks. Only here do the array libraries differ."""
