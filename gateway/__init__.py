"""`breakerboard gateway`: an OpenAI-compatible proxy. Of this project it imports only the SDK's public names."""
