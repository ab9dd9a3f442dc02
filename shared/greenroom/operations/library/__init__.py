"""Operations on the company's test library, including making tests from conversations."""
