from fastml._native.distances.index import Index

class Given(Index):
    def __init__(self, count: int) -> None: ...
