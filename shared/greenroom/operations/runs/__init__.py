"""Operations that plan, start, advance and cancel runs."""
