"""The task of giving pairs their signs."""
