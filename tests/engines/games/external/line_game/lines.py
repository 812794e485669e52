def has_line(own):
    near, middle, far = slice(None, -2), slice(1, -1), slice(2, None)
    return (
        (own[near] & own[middle] & own[far]).any()
        or (own[:, near] & own[:, middle] & own[:, far]).any()
        or (own[near, near] & own[middle, middle] & own[far, far]).any()
        or (own[near, far] & own[middle, middle] & own[far, near]).any()
    )
