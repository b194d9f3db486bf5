"""The contracts that parts meet, and the parts that papers share."""
