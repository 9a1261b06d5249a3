model: hovernet
