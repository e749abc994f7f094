"""How HTTP clients reach the network, for the SDK and the commands alike."""
