def run(problem, *terms, scale):
    return [scale * sum(terms)]
