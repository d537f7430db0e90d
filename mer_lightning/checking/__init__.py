"""`mer check`, in which a person corrects the spotted events of a study."""
