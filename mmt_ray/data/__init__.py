"""Files -> typed columns -> encoded arrays. Nothing here needs torch."""
