"""Models made of other trials' predictions. They take no gradient step."""
