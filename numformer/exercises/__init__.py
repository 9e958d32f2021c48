"""Material for practice: wrong layers to study, and exercises built on them."""
