"""What all parts of a document share: strict reading, templates and JSON Schemas."""
