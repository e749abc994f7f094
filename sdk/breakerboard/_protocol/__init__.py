"""What an instance and the server send each other, and the settings that can change live. The server uses these too."""
