"""Which method holds up under this domain shift, and how sure can I be?"""

__version__ = "0.1.0"
