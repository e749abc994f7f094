"""What instances, targets and sources last reported, and how long each breaker was open or check down."""
