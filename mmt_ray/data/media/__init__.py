"""Text, images, audio, video, series and arrays: from cells to cached features of shape (frame, location, channel).

Trials read only the cache. Decoders and backbones are imported when something is not in it.
"""
