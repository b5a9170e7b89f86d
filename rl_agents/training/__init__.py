"""The one loop, the worlds that it steps, those who watch it, and the `Agent` that users see."""
