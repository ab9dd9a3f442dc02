"""These operations serve ElevenLabs' agent-testing API by translating it onto library tests, drafts and runs.

What a client sent is stored beside its translation, so that it can be read back unchanged. A "native" edit is one that
was made through Greenroom's own API instead.
"""
