"""Operations that answer production messages and read the conversations that they leave."""
