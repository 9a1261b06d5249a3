model: lite
