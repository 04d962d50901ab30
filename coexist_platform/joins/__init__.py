"""Joined tables: turns the inputs' journals into changes that ingest takes like any source's."""
