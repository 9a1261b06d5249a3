method: checked
