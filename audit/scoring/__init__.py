"""Pure functions of what models return: the judge and GRADE."""
