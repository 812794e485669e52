"""Running a space: the driver, its workers, its books and its display."""
