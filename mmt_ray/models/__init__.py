"""Networks. They know tensors only.

Shapes are written with B instances, T steps, Q queries, F frames, L locations, W width and H heads.
"""
