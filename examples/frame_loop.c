// A game's frame loop with a stutter now and then. It uses only the header, and links nothing:
//
//     cc -O2 -g -I../include frame_loop.c -o frame_loop
//     hotwick record -- ./frame_loop [FRAMES]
//     hotwick report
#include <hotwick/zones.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { PARTICLES = 40000, SCREEN = 512, GLYPH = 48, GLYPHS = 128, FRAMES_PER_LEVEL = 50 };

static struct particle { float x, y, dx, dy; } particles[PARTICLES];

static unsigned char screen[SCREEN][SCREEN];
static unsigned char atlas[GLYPHS][GLYPH][GLYPH];
static bool in_atlas[GLYPHS];

static void spawn_particles(void) {
    for (int i = 0; i < PARTICLES; i++)
        particles[i] = (struct particle){(float)(i % SCREEN), (float)(i * 7 % SCREEN),
                                         (float)(i % 13) - 6, (float)(i % 11) - 5};
}

static bool bounce(float *position, float *speed) {
    bool hit = *position + *speed < 0 || *position + *speed >= SCREEN;
    if (hit)
        *speed = -*speed;
    *position += *speed;
    return hit;
}

static void update_physics(void) {
    HWK_FUNCTION();
    int bounces = 0;
    for (int step = 0; step < 8; step++)
        for (struct particle *p = particles; p < particles + PARTICLES; p++)
            bounces += bounce(&p->x, &p->dx) + bounce(&p->y, &p->dy);
    HWK_COUNTER("bounces", bounces);
}

static void rasterize_glyph(int glyph) {
    for (int y = 0; y < GLYPH; y++)
        for (int x = 0; x < GLYPH; x++) {
            unsigned covered = 0;
            for (int i = 0; i < 256; i++)
                covered += (x * 16 + i % 16) * (y * 16 + i / 16) % (glyph + 2) < glyph / 2;
            atlas[glyph][y][x] = (unsigned char)covered;
        }
}

// The cause of the stutter: one new glyph makes it draw all the others again.
static void rebuild_atlas(const char *text) {
    HWK_FUNCTION();
    HWK_ZONE_TEXT(text);
    for (; *text; text++)
        in_atlas[(int)*text] = true;
    int count = 0;
    for (int glyph = 0; glyph < GLYPHS; glyph++)
        if (in_atlas[glyph]) {
            rasterize_glyph(glyph);
            count++;
        }
    HWK_COUNTER("glyphs in atlas", count);
}

static void draw_text(const char *text) {
    HWK_FUNCTION();
    for (int i = 0; text[i]; i++) {
        if (!in_atlas[(int)text[i]])
            rebuild_atlas(text);
        for (int y = 0; y < GLYPH; y++)
            for (int x = 0; x < GLYPH; x++)
                screen[y][(i * GLYPH + x) % SCREEN] |= atlas[(int)text[i]][y][x];
    }
}

static void render(int frame) {
    HWK_FUNCTION();
    {
        HWK_ZONE("particles");
        for (const struct particle *p = particles; p < particles + PARTICLES; p++)
            screen[(int)p->y][(int)p->x]++;
    }
    char banner[64];
    snprintf(banner, sizeof banner, "the quick brown fox is on level %c",
             'A' + frame / FRAMES_PER_LEVEL % 26);
    draw_text(banner);
}

int main(int argc, char **argv) {
    int frames = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000;
    spawn_particles();
    HWK_FRAME("frame");
    for (int frame = 0; frame < frames; frame++) {
        update_physics();
        render(frame);
        HWK_FRAME("frame");
    }
    printf("drew %d frames; the first pixel is %d\n", frames, screen[0][0]);
    return 0;
}
