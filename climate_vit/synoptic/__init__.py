"""Weather on the sphere: places, values between grid points, winds, lows and their tracks."""
