"""What a camera does to pieces, and how to undo it: perspective, scale and light."""
