def answers():
    return []
