--
-- A made-up database, with what real dumps hold. It isn't anybody's; "quotes" here don't count.
--

\restrict madeupkey

SET statement_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET default_tablespace = fast_disk;

DROP DATABASE "Butikk";
CREATE DATABASE "Butikk" WITH TEMPLATE = template0 ENCODING = 'UTF8' LOCALE = 'nb_NO.UTF-8';
ALTER DATABASE "Butikk" OWNER TO nobody_here;
\connect -reuse-previous=on "dbname='Butikk'"

SET SESSION AUTHORIZATION 'nobody_here';
CREATE SCHEMA "Salg" AUTHORIZATION nobody_here;
CREATE SCHEMA arkiv;
ALTER SCHEMA arkiv OWNER TO nobody_here;
CREATE EXTENSION IF NOT EXISTS not_installed WITH SCHEMA public;

CREATE TYPE public.mood AS ENUM ('new', 'paid; in full');
CREATE DOMAIN public.kroner AS numeric(12, 2) CHECK (VALUE >= 0);
CREATE DOMAIN public.short_text AS character varying(40);

/* A comment /* with another in it; */ and a ' in it. */
CREATE FUNCTION public.greeting() RETURNS text LANGUAGE plpgsql AS $body$
BEGIN
    RETURN 'hei; $$ hopp';
END;
$body$;
CREATE FUNCTION public.sign_of(n integer) RETURNS integer LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN n < 0 THEN -1 ELSE 1 END;
END;

ALTER FUNCTION public.gone(a integer, b integer) OWNER TO nobody_here;

CREATE TABLE "Salg"."Kunder" (
    "KundeNr" integer NOT NULL,
    "Fornavn" public.short_text NOT NULL,
    "Fødselsdato" date,
    ident text,
    kanal text,
    land character(3) DEFAULT 'NO',
    gyldig_til timestamp with time zone
);
ALTER TABLE "Salg"."Kunder" OWNER TO nobody_here;

CREATE TABLE "Salg"."Ordre Hode" (
    "OrdreId" bigint NOT NULL,
    "Dato" date NOT NULL,
    "KundeNr" integer NOT NULL,
    status public.mood NOT NULL,
    "beløp" public.kroner NOT NULL,
    med_mva numeric GENERATED ALWAYS AS ("beløp" * 1.25) STORED
) PARTITION BY RANGE ("Dato");
CREATE TABLE "Salg".ordre_2025 PARTITION OF "Salg"."Ordre Hode"
    FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
CREATE TABLE "Salg".ordre_senere PARTITION OF "Salg"."Ordre Hode" DEFAULT;

CREATE TABLE public.hendelser (tid timestamp without time zone, tekst text) PARTITION BY RANGE (tid);
CREATE TABLE public.hendelser_alle PARTITION OF public.hendelser DEFAULT;
CREATE TABLE public.bilag (bilag_nr integer, tekst text);
CREATE TABLE arkiv.bilag (bilag_nr integer NOT NULL, linje_nr integer NOT NULL, tekst text);
CREATE TABLE public.tom (id integer NOT NULL);
CREATE UNLOGGED TABLE public.kladd (id integer);
CREATE TABLE public.ting (
    id uuid NOT NULL UNIQUE,
    data jsonb,
    merker text[],
    stemninger public.mood[],
    bilde bytea,
    klokke time without time zone,
    varighet interval,
    nett inet,
    pris money,
    andel real,
    presis numeric,
    punkt point,
    ord tsvector,
    spenn int4range
);
CREATE TABLE public.gamle_ting (siden date) INHERITS (public.ting);
CREATE VIEW public.alle_bilag AS SELECT bilag_nr FROM public.bilag;
CREATE MATERIALIZED VIEW public.antall AS SELECT count(*) FROM public.bilag WITH NO DATA;

COPY "Salg"."Kunder" ("KundeNr", "Fornavn", "Fødselsdato", ident, kanal, land, gyldig_til) FROM stdin;
1	Eksempelkari	1985-01-01	01418512349	kari@example.com	NO	infinity
2	Eksempelola\tden; 'andre'	\N	\N	ola@example.com	\N	2026-03-01 12:00:00+01
\.

COPY "Salg".ordre_2025 ("OrdreId", "Dato", "KundeNr", status, "beløp") FROM stdin;
1	2025-06-01	1	paid; in full	100.50
\.

BEGIN;
INSERT INTO "Salg"."Ordre Hode" VALUES (2, '2026-06-01', 2, 'new', 0);
INSERT INTO public.hendelser VALUES ('2026-01-01 10:00', E'it\'s; -- twice'), ('2026-01-01 10:00', E'it\'s; -- twice');
INSERT INTO public.bilag VALUES (1, 'first
\. is no end here'), (2, 'back\'), (3, 'x'), (3, 'y');
INSERT INTO arkiv.bilag VALUES (1, 1, 'a'), (1, 2, 'a'), (2, 1, 'a'), (2, 2, 'a'), (3, 1, 'a');
INSERT INTO public.ting VALUES
    ('00000000-0000-0000-0000-000000000001', '{"a": [1, 2]}', '{a,NULL}', '{new}', '\x00ff', '23:59:59.5',
     '1 mon 2 days', '10.0.0.1', 12.34, 'NaN', 1.50, '(1,2)', 'en to', '[1,5)'),
    ('00000000-0000-0000-0000-000000000002', NULL, NULL, NULL, NULL, NULL,
     NULL, NULL, NULL, 0.1, NULL, NULL, NULL, NULL);
INSERT INTO public.gamle_ting (id, siden) VALUES ('00000000-0000-0000-0000-000000000003', '2001-01-01');
COMMIT;

ALTER TABLE ONLY "Salg"."Kunder" ADD CONSTRAINT kunder_pk PRIMARY KEY ("KundeNr");
ALTER TABLE "Salg"."Ordre Hode" ADD CONSTRAINT ordre_pk PRIMARY KEY ("OrdreId", "Dato");
ALTER TABLE ONLY public.tom ADD CONSTRAINT tom_pk PRIMARY KEY (id) DEFERRABLE;
ALTER TABLE "Salg"."Ordre Hode" ADD FOREIGN KEY ("KundeNr") REFERENCES "Salg"."Kunder";
CREATE POLICY own_rows ON public.bilag TO nobody_here USING (true);
GRANT ALL ON TABLE public.bilag TO nobody_here;
ALTER DEFAULT PRIVILEGES FOR ROLE nobody_here GRANT SELECT ON TABLES TO nobody_else;

\unrestrict madeupkey
