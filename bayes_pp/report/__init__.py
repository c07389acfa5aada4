"""What users look at: text, HTML, LaTeX and plots. Nothing here changes a number, except to round it."""
